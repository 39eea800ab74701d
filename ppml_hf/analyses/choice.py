"""Which analysis a study file asks for, and which one made a release."""

from typing import assert_never

from ppml_hf.analyses.analysis import Analysis, ReleaseMethod
from ppml_hf.analyses.effects.analysis import Analyses, AnalysesAndModel
from ppml_hf.analyses.head.analysis import Head, Sealed
from ppml_hf.analyses.histograms.analysis import Histograms
from ppml_hf.analyses.regression.analysis import TableModelling
from ppml_hf.noised_rows.analysis import NoisedRows
from ppml_hf.studies.study import Study
from ppml_hf.studies.terms import PictureTerms, TableTerms
from ppml_hf.summaries.kinds import kind_of
from ppml_hf.summaries.release import Release
from ppml_hf.validation.analysis import Validating


def analysis_of(study: Study) -> Analysis:
    match study.subject:
        case TableTerms(validate=dict()) | PictureTerms(validate=dict()):
            return Validating()
        case TableTerms(analyses=dict(), model=None):
            return Analyses()
        case TableTerms(analyses=dict()):
            return AnalysesAndModel()
        case TableTerms(model="histograms"):
            return Histograms()
        case TableTerms():
            return TableModelling()
        case PictureTerms():
            return Head()
        case unknown:
            assert_never(unknown)


def method_of(release: Release) -> ReleaseMethod:
    match kind_of(release).name:
        case "table_summary":
            return Histograms()
        case "picture_summary":
            return Head()
        case "table":
            return NoisedRows()
        case "sealed":
            return Sealed()
        case unknown:
            assert_never(unknown)

from typing import get_type_hints

from ppml_hf.data.options import DataOptions
from ppml_hf.data.pictures.options import PictureOptions
from ppml_hf.data.tables.source import CohortReading


def test_a_type_checker_knows_every_option_of_a_table_and_of_pictures():
    assert get_type_hints(DataOptions) == get_type_hints(CohortReading) | get_type_hints(PictureOptions)

from ppml_hf.analyses.histograms.questions import Magnitudes as Magnitudes

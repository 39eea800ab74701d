"""An owner's rows, as the site of the histograms takes them."""

"""A paper from one study: the effects of named exposures, with a flow diagram, Table 1 and survival curves."""

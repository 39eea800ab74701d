"""The old place of `reorder`."""

from ppml_hf.owner.encrypted.adapting import reorder

adapt = reorder

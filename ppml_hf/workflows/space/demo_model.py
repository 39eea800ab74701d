"""The model that is served when none is given: the stock ViT, adapted to a published key."""

from ppml_hf.owner.encrypted.adapting import reorder
from ppml_hf.owner.encrypted.key import Key
from ppml_hf.public.models.vit import Vit
from ppml_hf.public.storage.locations import STOCK_MODEL
from ppml_hf.workflows.space.demo_key import DEMO_KEY_TEXT

DEMO_KEY = Key.parse(DEMO_KEY_TEXT)


def demo_model() -> Vit:
    return reorder(Vit.load(STOCK_MODEL), DEMO_KEY).for_inference()

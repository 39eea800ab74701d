from ppml_hf.public.models.saving import accept_saved_names as accept_saved_names

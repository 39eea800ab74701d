from ppml_hf.public.models.scores import named_scores as named_scores

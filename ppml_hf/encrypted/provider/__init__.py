"""Fine-tuning a ViT on encrypted pictures, with Trainer."""

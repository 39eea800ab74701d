"""Fine-tuning a ViT with Trainer."""

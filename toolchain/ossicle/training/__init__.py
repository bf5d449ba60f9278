"""Training, fine-tuning and their run folders."""

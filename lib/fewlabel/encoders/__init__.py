"""Hugging Face encoders, cut into a frozen, cached bottom and a trainable top."""

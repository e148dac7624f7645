"""Trains EmissionGen: its autoencoder, its UNet and its strength estimator."""

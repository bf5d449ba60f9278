"""Audio files, corpora, mixing and the sensor simulator."""

"""The material segmenter: gives each pixel of a picture a material class."""

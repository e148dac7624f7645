"""Take sources through the stages on Ray actors, and publish the dataset."""

"""What `rodeo`, `local_polynomial` and the scale spaces share: from labelled data to a Dataset."""

"""What a model says of each word: an experimenter's table of stimuli, and the next word."""

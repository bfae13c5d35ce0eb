"""What is known of each sample, for runs and files alike."""

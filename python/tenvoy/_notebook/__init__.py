"""What a notebook shows: `displays` has the HTML of tensors, models and profiles."""

"""What a notebook shows: rich displays and progress."""

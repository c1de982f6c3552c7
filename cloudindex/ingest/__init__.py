"""What changed in a folder, and the parallel pipeline that writes it."""

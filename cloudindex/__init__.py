"""Find images like this one."""

"""All that is peculiar to mlx-lm and mlx-vlm."""

"""Rebuilds the two nets in gate/sound/weights: `python -m training`. See docs/model-card.md."""

"""The default method: pretrain on babble, then imitate speech through a forward model."""

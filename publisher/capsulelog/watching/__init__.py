"""Publishing capsules as their producers write them."""

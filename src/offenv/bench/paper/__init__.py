"""The five experiments of the beta-DICE paper, and its table and figures."""

"""The paper's variants and the baselines that rest on the Bellman flow equation."""

# Classification needs no sampler.
{}

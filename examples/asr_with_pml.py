"""ASR in a plain PyTorch loop, with a loss from pytorch-metric-learning, on made-up features."""

import torch
from pytorch_metric_learning.losses import TripletMarginLoss
from torch.nn.functional import normalize

from seqdraw.metrics import retrieval_metrics
from seqdraw.samplers import ASRSampler

torch.manual_seed(0)
labels = torch.arange(20).repeat(60)
features = torch.randn(20, 64)[labels] + 2 * torch.randn(len(labels), 64)
train, validation, test = torch.arange(len(labels)).split([800, 200, 200])

model = torch.nn.Linear(64, 16)
optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
loss = TripletMarginLoss(margin=0.2)
sampler = ASRSampler(interval=20)
steps = 300

print("before", retrieval_metrics(normalize(model(features[test])), labels[test]))
for step in range(1, steps + 1):
    batch = train[torch.randperm(len(train))[:112]]
    embeddings = normalize(model(features[batch]))
    optimizer.zero_grad()
    loss(embeddings, labels[batch], sampler(embeddings, labels[batch])).backward()
    optimizer.step()
    if step % sampler.interval == 0:  # The policy is rewarded on held-out data, never on the test set.
        sampler.update(normalize(model(features[validation])), labels[validation], progress=step / steps)
print("after", retrieval_metrics(normalize(model(features[test])), labels[test]))

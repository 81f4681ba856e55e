# Feng et al., Table 4: subsets of ImageNet. wswr_exact is ours.
grids:
  - dataset: imagenet
    dataset.fraction: [0.05, 0.1, 0.25, 0.5, 1]
    loss: [ce, svm, wswr_exact]
    trainer.curve_points: 10
  - dataset: imagenet
    dataset.fraction: [0.05, 0.1, 0.25, 0.5, 1]
    loss: wswr
    loss.m: [100, 1000]
    trainer.curve_points: 10

table:
  title: "WSWR Table 4: subsets of ImageNet"
  rows: dataset.fraction
  columns: method
  metrics: [top1, top5, aspect_top1, aspect_top5]
  plot: {x: dataset.fraction, label: fraction of the training images, log: true}
  notes:
    - Test accuracy in percent. Plain wswr has m = 100.
    - Top-1 and top-5 are on squashed test images, as the paper says. The aspect scores keep each image's aspect ratio, as is usual.
claims:
  - text: WSWR wins on small ImageNet subsets
    source: Feng et al.
    test: With m = 1,000 its top-5 beats that of ce and svm on 5%, 10% and 25% of the images.
    compare:
      - {method: wswr (m=1000), against: [ce, svm], metrics: top5, where: {dataset.fraction: [0.05, 0.1, 0.25]}}

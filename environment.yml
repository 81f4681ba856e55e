# conda env create -f environment.yml && conda activate seqdraw
name: seqdraw
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - pip
  - pip:
      # PyPI's build of 2.10 has kernels for the V100 (7.0) as well as the A100. Its newest builds do not.
      - torch==2.10.0
      - torchvision==0.25.0
      - -e .

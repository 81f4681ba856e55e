"""CIFAR-100's classes and superclasses, which not every copy carries."""

# The classes of each superclass, by its number.
_GROUPS = (
    "beaver dolphin otter seal whale",
    "aquarium_fish flatfish ray shark trout",
    "orchid poppy rose sunflower tulip",
    "bottle bowl can cup plate",
    "apple mushroom orange pear sweet_pepper",
    "clock keyboard lamp telephone television",
    "bed chair couch table wardrobe",
    "bee beetle butterfly caterpillar cockroach",
    "bear leopard lion tiger wolf",
    "bridge castle house road skyscraper",
    "cloud forest mountain plain sea",
    "camel cattle chimpanzee elephant kangaroo",
    "fox porcupine possum raccoon skunk",
    "crab lobster snail spider worm",
    "baby boy girl man woman",
    "crocodile dinosaur lizard snake turtle",
    "hamster mouse rabbit shrew squirrel",
    "maple_tree oak_tree palm_tree pine_tree willow_tree",
    "bicycle bus motorcycle pickup_truck train",
    "lawn_mower rocket streetcar tank tractor",
)
_SUPERCLASS_BY_NAME = {name: number for number, group in enumerate(_GROUPS) for name in group.split()}
# By label, which is the alphabetical order.
NAMES = tuple(sorted(_SUPERCLASS_BY_NAME))
SUPERCLASSES = tuple(_SUPERCLASS_BY_NAME[name] for name in NAMES)

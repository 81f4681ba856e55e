# k only chooses the top-k accuracy that is reported.
_target_: seqdraw.losses.CrossEntropyLoss
name: ce
k: 5

# A SequenceExample for each user: their plan as the class, and a step for each page they saw.
#
#   shardmill convert configs/samples/visits.csv visits/ --config configs/visits.yaml

sequence_by: user
order_by: time
label_column: plan

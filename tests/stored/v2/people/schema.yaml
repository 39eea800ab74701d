# A suggestion: read it, edit it, and share it among the owners.
# `from_data: true` marks what was read off private rows, which ε does not cover: on a column its bounds or values,
# and at the top the roles, types and classes. Replace them with public knowledge, then remove the mark.
version: 1
label: y
classes: [0, 1]
k: 3
from_data: true
columns:
  who: {role: person}
  born:
    role: sensitive
    type: date
    as: age
    until: seen
    order: dmy
    bounds: [0, 100]
  xray:
    role: sensitive
    type: category
    values: [normal, abnormal, (missing)]

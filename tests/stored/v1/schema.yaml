# A suggestion: read it, edit it, and share it among the owners.
# `from_data: true` marks bounds and values that were read off private rows, which ε does not cover.
# Replace them with public knowledge, then remove the mark.
version: 1
label: ill
classes: ['No', 'Yes']
columns:
  patient_id: {role: drop}
  age:
    role: sensitive
    type: integer
    bounds: [20, 90]
    from_data: true
  sex:
    role: sensitive
    type: category
    values: [Female, Male]
    from_data: true
  marker:
    role: clear
    type: real
    bounds: [1, 9]
    from_data: true
  ward:
    role: clear
    type: category
    values: [East, West]
    from_data: true

version: 1
label: ill
classes: [No, Yes]
positive: Yes
columns:
  patient: {role: person}
  age: {role: sensitive, type: integer, bounds: [0, 110]}
  glucose: {role: sensitive, type: real, bounds: [0, 400]}
  smoker: {role: sensitive, type: category, values: [No, Yes]}

version: 1
name: histograms
epsilon: 6
sites:
  east: ppml-site-1-5c2d5002ddb6d3b8ed712063eba2a9588e2f7135f88664fd5d11e7437358af055d775fe2
  north: ppml-site-1-16ec69c30558f1d881a2004b7b30f3f1a240082afd474c0efe84266c812d84631e10d0d4
  south: ppml-site-1-5a7e39c76be4c376abee6298ecf766ca3823fce6e6a285561d57351e4be68caa1185937c
table:
  schema: schema.yaml
  model: histograms

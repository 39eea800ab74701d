"""What each mode protects and what it does not: the one wording for help pages, cards and the web page."""

PICTURES = (
    "Permuted pictures are obfuscated, not confidential. They hinder a glance and a stock model, more so the "
    "fewer positions stay fixed; at the default, subject, colours and large print still show, and a stock model "
    "recognises some pictures. A provider who tries can rebuild them without the key from a handful of pictures. "
    "Labels are not hidden."
)
ADAPTED = (
    "An adapted model gives its key away: anyone who holds it and the public weights reads the permutations off "
    "them. So does any model fine-tuned from it. Guard it like the key."
)
PLAIN = "These pictures are PLAIN. Nothing protects them from whoever runs the training or holds the dataset."
TABLES = (
    "Each person's sensitive cells are protected by ε-local differential privacy. The clear columns and the label are "
    "published as they are, and whatever these imply about the sensitive cells is not protected."
)
SEALED = (  # of releases that version 0.2 and earlier made
    "Each sealed picture is protected by ε-local differential privacy. Its label, and so the number of pictures in "
    "each class, is not. Unless a column names the people, ε is per picture, and adds up where one person appears in "
    "several."
)
_WHOLE = (
    "Each person is protected as a whole, by (ε, δ)-differential privacy: their values, their label, and whether they "
    "took part. Where the data does not say whose each record is, that holds for each record alone. What is true of "
    "the group is not hidden, as that is what a model learns."
)
SUMMARY = f"A summary holds only noisy totals. {_WHOLE}"
STUDY = (
    "In a study each site masks its totals and adds a share of the noise, so the provider sees only noisy sums. It "
    "can learn a single site's noisy totals from a table's regression, or by going on without that site. "
    f"{_WHOLE} This holds against the provider together with as many sites as the study names as colluders."
)

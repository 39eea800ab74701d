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
    "The sensitive cells of each person (of each row, where no person column is named) are protected by ε-local "
    "differential privacy. The clear columns and the label are published as they are, and whatever these imply "
    "about the sensitive cells is not protected."
)
SEALED = (
    "Each sealed picture is protected by ε-local differential privacy. Its label, and so the number of pictures in "
    "each class, is not. Unless a column names the people, ε is per picture, and adds up where one person appears in "
    "several."
)
SUMMARY = (
    "A summary holds only noisy totals. Each person is protected as a whole, by (ε, δ)-differential privacy: their "
    "values, their label, and whether they took part. Unless a column names the people, that holds for each row or "
    "picture alone. What is true of the group is not hidden, as that is what a model learns. The schema, the class "
    "names and the backbone count as public."
)

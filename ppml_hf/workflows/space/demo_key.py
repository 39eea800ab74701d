"""The demo's key. It is published on purpose: it lets anyone try the app, and protects nothing."""

DEMO_KEY_TEXT = "ppml-key-1:224:16:0:0:d8f33b3ec2326ea7ae7f0a362345fd21bbcde4e958fde819ef3f22f3ec79e2fa:152071ba"
DEMO_KEY_ID = "4aae9f061131c88d"

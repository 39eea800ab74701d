# The protocol of Horio, Nishikawa and Kiya (arXiv 2408.08529), for one GPU or several.
#   ppml-hf keygen owner.key
#   ppml-hf encrypt uoft-cs/cifar10 encrypted --key owner.key
#   accelerate launch recipes/train_vit.py recipes/configs/paper.yaml --dataset encrypted --output_dir model
model_name_or_path: google/vit-base-patch16-224  # the paper takes timm's checkpoint of this architecture
dataset: uoft-cs/cifar10  # plain: the baseline, and the source for reproduce_table1.py
image_size: 224
num_train_epochs: 15
total_train_batch_size: 64
optim: sgd
optim_args: momentum=0.9
learning_rate: 1.0e-4
weight_decay: 5.0e-4

# The paper does not state these; they are what a plain PyTorch loop does.
decay_all_parameters: true
lr_scheduler_type: constant
max_grad_norm: 0
bf16: false

# CIFAR-10 at the scale of two CPU cores: about a quarter of an hour where the CPU has bf16.
#   ppml-hf keygen owner.key --image-size 112
#   ppml-hf encrypt uoft-cs/cifar10 encrypted --key owner.key
#   accelerate launch recipes/train_vit.py recipes/configs/cifar10-112.yaml --dataset encrypted --output_dir model
model_name_or_path: google/vit-base-patch16-224
dataset: uoft-cs/cifar10  # plain: the baseline, and the source for reproduce_table1.py
image_size: 112
max_train_samples: 4000
max_eval_samples: 1000
num_train_epochs: 3
total_train_batch_size: 16
learning_rate: 1.0e-4
lr_scheduler_type: linear

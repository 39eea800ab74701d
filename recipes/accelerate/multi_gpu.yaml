# Several GPUs in one machine.
#   accelerate launch --config_file recipes/accelerate/multi_gpu.yaml --num_processes 4 recipes/train_vit.py ...
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 2
gpu_ids: all

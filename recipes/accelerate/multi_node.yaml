# Several machines. num_processes counts the GPUs of all of them. Run on each, with its own rank:
#   accelerate launch --config_file recipes/accelerate/multi_node.yaml \
#       --machine_rank 0 --main_process_ip FIRST_MACHINE recipes/train_vit.py ...
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 2
num_processes: 2
machine_rank: 0
main_process_ip: 127.0.0.1
main_process_port: 29500
rdzv_backend: static
same_network: true
gpu_ids: all

ppml-hf study 1
{"message":"hello","after":"20ebae066a104b94907e9532f0d24cd563e65f94fc397d523efd040785ee8205","site":"east","key":"CGm5XH/H9Z7h656Qlyw/repc7RwfMXCLLFZUYB4pRFM=","rho":0.6385968953729576}
mpışê^çÅ}\i'd‚ïyøç™ÔCdôb%ÂÿlLk7ñˆQWwß6rûÀ$D!ãpÎ˜ğãÃ<4èÙ
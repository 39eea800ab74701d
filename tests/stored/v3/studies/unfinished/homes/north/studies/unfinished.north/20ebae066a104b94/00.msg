ppml-hf study 1
{"message":"hello","after":"20ebae066a104b94907e9532f0d24cd563e65f94fc397d523efd040785ee8205","site":"north","key":"E81cWq+bLwsS/qYn+CSG6wEBfvqeDPWtIsDZ+ju+x20=","rho":0.6385968953729576}
+wŠ\H.™JéÐÞ%Pa]Èí~b18÷Å:µ'š£€äŠçåî˜:35ÅQNè¸€þ8íOúkYÕÝÀwÞøë
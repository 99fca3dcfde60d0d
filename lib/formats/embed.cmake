# Writes the bytes of INPUT to OUTPUT as "0x0a,0xe4,...".
file(READ ${INPUT} digits HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes ${digits})
file(WRITE ${OUTPUT} "${bytes}\n")

.set vgprValue, UNDEF
.set vgprValue, 8
.equ vgprAddress, vgprValue + 12
sgprSrd = 4
.equiv TILE, 1 << 6

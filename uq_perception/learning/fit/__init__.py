"""`fit`: heads and calibration for one camera and a frozen depth net."""

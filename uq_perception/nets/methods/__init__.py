"""The uncertainty methods. A model's manifest names one; `registry` says what each is made of."""

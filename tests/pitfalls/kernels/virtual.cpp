// Vtables with thunks, and a pointer to a virtual member.
struct Shape { virtual unsigned area(unsigned side) const = 0; };
struct Named { virtual unsigned name() const { return site(1); } };
struct Square : Shape { unsigned area(unsigned side) const override { return site(side * side); } };
struct Cube : Named, Shape {
    unsigned faces = 6;
    unsigned area(unsigned side) const override { return site(faces * side * side); }
    unsigned name() const override { return site(2); }
};
extern "C" void __cxa_pure_virtual() { __builtin_trap(); }

NOINLINE unsigned measure(const Shape &shape, unsigned (Shape::*member)(unsigned) const, unsigned side) {
    return (shape.*member)(side) + shape.area(1);
}
NOINLINE unsigned name_of(const Named &named) { return named.name(); }

KERNEL k(global_uint *out) {
    unsigned lane = __builtin_amdgcn_workitem_id_x();
    Square square;
    Cube cube;
    out[lane] = measure(lane % 2 ? static_cast<Shape &>(cube) : square, &Shape::area, lane) + name_of(cube);
}

export const diffPage = () => [];
